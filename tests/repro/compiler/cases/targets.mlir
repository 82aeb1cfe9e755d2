// Custom syntax, for mlir-opt to convert: code for GPUs, patterns, and the rarer types and attributes.
#map = affine_map<(d0)[s0] -> (d0 floordiv 2 + s0 mod 3)>
#set = affine_set<(d0, d1)[s0] : (d0 - d1 >= 0, s0 == 0, d0 <= 5)>
#sp = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed), posWidth = 32}>
#file = #llvm.di_file<"a>b.c" in "/x//y">
module @outer attributes {gpu.container_module, dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<index, 32 : i32>>, t.x = [1, 2.0, -0x10, true, unit, i32, (i32) -> i32, @a::@b, "s" : i32]} {
  memref.global "private" constant @g : memref<2xf32> = dense<[1.0, 0x7FC00000]> {alignment = 64}
  llvm.mlir.global internal constant @s("a\00\ff\"") {addr_space = 0 : i32}
  llvm.func @printf(!llvm.ptr, ...) -> i32
  llvm.func @st(%a: !llvm.struct<"r", (ptr, array<4 x i8>, struct<packed (i8)>)>, %p: !llvm.ptr<3> {llvm.noalias}) {
    %c = llvm.mlir.constant(1 : i32) : i32
    llvm.switch %c : i32, ^a [1: ^b(%c : i32), 2: ^a]
  ^a: llvm.unreachable
  ^b(%z: i32): llvm.return
  }
  gpu.module @k [#nvvm.target<chip = "sm_80">] {
    func.func @dev() { return }
    gpu.func @kern(%x: f32) workgroup(%w: memref<4xf32, #gpu.address_space<workgroup>>) kernel { gpu.return }
  }
  spirv.module Logical GLSL450 requires #spirv.vce<v1.0, [Shader], []> {
    spirv.GlobalVariable @v bind(0, 1) : !spirv.ptr<!spirv.struct<(!spirv.array<4 x f32, stride=4> [0])>, StorageBuffer>
    spirv.func @f(%c: i1) "None" {
      spirv.mlir.selection { spirv.BranchConditional %c, ^t, ^m
      ^t: spirv.Branch ^m
      ^m: spirv.mlir.merge }
      spirv.Return }
  }
  func.func private @"odd name-1"(tensor<*xf8E4M3FN>, tensor<?x?xf32, #sp>, vector<[4]x2xbf16>, !quant.uniform<i8<-127:127>:f32, 0.5:-1>, tuple<>, complex<f64>, none, si0, tf32, memref<?xf32, strided<[?], offset: ?>, 1>, () -> (() -> ())) -> (i1 {t.a})
  func.func @f(%m: memref<?xf32, #map>, %i: index, %t: tensor<4xf32>) -> tensor<4xf32> attributes {t.f = #file, t.d = array<i64>, t.sp = sparse<[[0]], [1]> : tensor<2xi32>, t.str = dense<["a>", "b"]> : tensor<2x!t.s>, t.c = dense<(1.0, 2.0)> : tensor<complex<f32>>, t.l = loc(callsite("a" at fused<"m">["b":1:2, unknown])), t.o = #t<"x y">, t.inf = 0x7F800000 : f32, t.big = 340282366920938463463374607431768211455 : i256, t.r = dense_resource<blob> : tensor<1xi32>} {
    affine.if #set(%i, %i)[%i] { } else { }
    %r:2 = scf.while (%a = %i, %b = %i) : (index, index) -> (index, index) { %c = arith.cmpi slt, %a, %b : index
      scf.condition(%c) %a, %b : index, index } do { ^bb0(%a: index, %b: index): scf.yield %b, %a : index, index }
    %o = linalg.generic {indexing_maps = [affine_map<(d) -> (d)>], iterator_types = ["parallel"]} outs(%t : tensor<4xf32>) { ^bb0(%x: f32): linalg.yield %x : f32 } -> tensor<4xf32>
    %tok, %v = async.execute -> !async.value<index> { async.yield %r#1 : index }
    omp.parallel { omp.terminator }
    %e = emitc.call_opaque "f"() {args = [#emitc.opaque<"a<b">]} : () -> !emitc.opaque<"std::map<int, int>">
    return %o : tensor<4xf32>
  }
  module @tr attributes {transform.with_named_sequence} {
    transform.named_sequence @m(%a: !transform.op<"func.func"> {transform.readonly}) { transform.yield }
  }
  pdl.pattern @p : benefit(1) { %o = pdl.operation "x.y"
  pdl.rewrite %o with "r" }
  irdl.dialect @d { irdl.type @t { %0 = irdl.any  irdl.parameters(%0) } }
  ml_program.subgraph @sg(%a: i32) -> i32 { %0 = "t.a"(%1) : (i32) -> i32  %1 = "t.b"(%0) : (i32) -> i32  ml_program.output %0 : i32 }
  shape.function_library @lib { func.func @same(%a: !shape.value_shape) { return } } mapping { t.x = @same }
}
{-# dialect_resources: { builtin: { blob: "0x0400000001000000" } }, external_resources: { mlir_reproducer: { pipeline: "builtin.module(cse)", disable_threading: true } } #-}
