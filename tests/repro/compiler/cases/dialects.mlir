// Valid IR in custom syntax, for mlir-opt to print in generic form.
#tile = affine_map<(d0)[s0] -> (d0 floordiv 4 + s0 mod 3)>
#identity = affine_map<(d0, d1) -> (d0, d1)>
#inside = affine_set<(d0)[s0] : (d0 - 1 >= 0, s0 - d0 >= 0, d0 mod 2 == 0)>
#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
#file = #llvm.di_file<"a>b.c" in "/src">
#unit = #llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C, file = #file, isOptimized = false, emissionKind = Full>
#program = #llvm.di_subprogram<id = distinct[1]<>, compileUnit = #unit, scope = #file, name = "walk", file = #file, subprogramFlags = Definition>
#domain = #llvm.alias_scope_domain<id = distinct[2]<>, description = "d">
#scope = #llvm.alias_scope<id = distinct[3]<>, domain = #domain>
!node = !llvm.struct<"node>", (i32, ptr, array<4 x struct<packed (i8, f64)>>)>

module @all attributes {gpu.container_module, dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<index, 64>>, llvm.target_triple = "x86_64"} {
  func.func private @"odd \22name\22 \0A\\ é"(i32 {t.a = 1}, (i32) -> (() -> i1)) -> ((i32) -> i32)
  func.func nested @types(complex<f32>, tuple<>, tuple<i1, tuple<si8, ui64>>, none, bf16, tf32, f80, f8E4M3FN,
    vector<[4]x2xf16>, vector<f32>, tensor<*xf32>, tensor<?x0x4xi0, "enc">, memref<*xf32, 3>, tensor<4x4xf64, #csr>,
    memref<?x4xf32, strided<[?, 1], offset: ?>, #gpu.address_space<workgroup>>, !t.plain, !t<"quoted >">,
    !t.url<http://example.org/{a}>, !t.arrow<(a) -> b>, !quant.uniform<i8<-8:7>:f32, 0.5:1>, !async.value<f32>,
    !llvm.func<void (i32, ...)>, !spirv.ptr<!spirv.struct<(f32 [0])>, Uniform>, !emitc.opaque<"std::vector<int>">)

  func.func @flow(%n: index, %m: memref<?xf32>, %c: i1, %k: i32) -> (f32, index) {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %nan = arith.constant 0x7FC00000 : f32
    %tiny = arith.constant -1.5e-30 : f32
    %r:2 = scf.for %i = %zero to %n step %one iter_args(%a = %nan, %b = %zero) -> (f32, index) {
      %v = memref.load %m[%i] : memref<?xf32>
      %s = scf.if %c -> f32 {
        %t = arith.addf %a, %v fastmath<nnan, ninf> : f32
        scf.yield %t : f32
      } else {
        scf.yield %tiny : f32
      }
      scf.if %c { memref.store %s, %m[%b] : memref<?xf32> }
      scf.yield %s, %i : f32, index
    } loc(callsite("inner"("a)b.py":1:2) at fused<"why">["c.py":3:4, "d.py":5:6]))
    %w = scf.while (%x = %k) : (i32) -> i32 {
      scf.condition(%c) %x : i32
    } do {
    ^bb0(%y: i32 loc("arg")):
      %z = scf.execute_region -> i32 {
        cf.cond_br %c, ^yes, ^no(%y : i32)
      ^yes:
        cf.br ^no(%k : i32)
      ^no(%p: i32):
        scf.yield %p : i32
      }
      scf.yield %z : i32
    }
    cf.switch %w : i32, [default: ^out(%tiny : f32), -1: ^loop, 7: ^out(%nan : f32)]
  ^loop:
    cf.assert %c, "a // b } ) \22"
    cf.cond_br %c, ^loop, ^out(%tiny : f32)
  ^dead:
    cf.br ^loop
  ^out(%f: f32):
    return %f, %r#1 : f32, index
  }

  func.func @loops(%m: memref<16x16xf32>, %t: tensor<4x4xf32>, %n: index) -> tensor<4x4xf32> {
    affine.for %i = 0 to min affine_map<()[s0] -> (s0, 16)>()[%n] step 2 {
      affine.if #inside(%i)[%n] {
        %j = affine.apply #tile(%i)[%n]
        %v = affine.load %m[%i, %j + 1] : memref<16x16xf32>
        %row = vector.transfer_read %m[%i, %j], %v {in_bounds = [true]} : memref<16x16xf32>, vector<4xf32>
        %sum = vector.reduction <add>, %row : vector<4xf32> into f32
      }
    }
    %view = memref.subview %m[1, %n] [4, 4] [1, 1] : memref<16x16xf32> to memref<4x4xf32, strided<[16, 1], offset: ?>>
    %f = func.constant @loops : (memref<16x16xf32>, tensor<4x4xf32>, index) -> tensor<4x4xf32>
    %g = func.call_indirect %f(%m, %t, %n) : (memref<16x16xf32>, tensor<4x4xf32>, index) -> tensor<4x4xf32>
    %p = linalg.matmul ins(%t, %g : tensor<4x4xf32>, tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
    %e = linalg.generic {indexing_maps = [#identity, #identity], iterator_types = ["parallel", "parallel"]}
        ins(%p : tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) {
    ^bb0(%a: f32, %b: f32):
      %x = math.exp %a : f32
      linalg.yield %x : f32
    } -> tensor<4x4xf32>
    %blob = arith.constant dense_resource<weights> : tensor<2xi32>
    gpu.launch_func @kernels::@fill blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%m : memref<16x16xf32>)
    return %e : tensor<4x4xf32>
  }

  memref.global "private" constant @table : memref<2x2xi16> = dense<[[1, -2], [3, 4]]>
  llvm.mlir.global internal constant @text("hi\00\FF\22")
  llvm.func @walk(%p: !llvm.ptr {llvm.noalias}) -> i32 {
    %q = llvm.getelementptr inbounds %p[0, 1] : (!llvm.ptr) -> !llvm.ptr, !node
    %v = llvm.load %q {alias_scopes = [#scope]} : !llvm.ptr -> i32
    %u = llvm.inline_asm has_side_effects "mov $0, {$1}", "=r,r" %v : (i32) -> i32
    llvm.br ^end(%u : i32) {loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}
  ^end(%r: i32):
    llvm.return %r : i32
  } loc(fused<#program>["a.c":1:1])

  gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
    gpu.func @fill(%m: memref<16x16xf32>) workgroup(%w: memref<4xf32, 3>) kernel {
      %x = gpu.thread_id x
      gpu.barrier
      gpu.return
    }
    func.func @flow() { return }
  }
  spirv.module Logical GLSL450 {
    spirv.func @nothing() "None" { spirv.Return }
  }
  pdl.pattern @erase : benefit(1) {
    %root = pdl.operation "t.op"
    pdl.rewrite %root { pdl.erase %root }
  }
  module attributes {transform.with_named_sequence} {
    transform.named_sequence @go(%op: !transform.op<"func.func"> {transform.readonly}) { transform.yield }
  }
  module {}

  "t.\22quoted\22 \\ \01é"() <"a string"> : () -> ()
  "t.properties"() <[1, {a = 2}]> : () -> ()
  "t.properties"() <-4 : si8> ({}, {^bb0:}) : () -> ()
  "t.attributes"() {
    unit, "odd key" = unit, "loc" = loc(unknown), a$dollar = true, huge = 340282366920938463463374607431768211455 : i129,
    typed = "s" : i32, type = i32, nothing = none, arrow = (i32) -> (i1, i2), nested = {a = {b = [[], {}]}},
    symbol = @"a b"::@c::@"d", strings = dense<["a>", "]"]> : tensor<2x!t.string>, complex = dense<(1.0, -2.0)> : tensor<complex<f32>>,
    sparse = sparse<[[0, 1]], [5]> : tensor<2x2xi8>, array = array<i64: 1, -2>, empty = array<i1>, set = #inside,
    opaque = #t.thing<a, [b], "c>" -> d> : i32, quoted = #t<"x">, layout = strided<[1], offset: 2>, identity = distinct[4]<42 : i32>
  } : () -> ()
}

{-#
  dialect_resources: { builtin: { weights: "0x040000000100000002000000" } },
  external_resources: { mlir_reproducer: { pipeline: "builtin.module(cse{a=#-})", disable_threading: true } }
#-}
