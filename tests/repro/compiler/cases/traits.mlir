// Every operation in the table of traits, in parts that are small enough to mutate line by line.
func.func @branches(%c: i1, %k: i32) -> i32 {
  %one = arith.constant 1 : i32
  cf.cond_br %c, ^left, ^right
^left:
  %sum = arith.addi %k, %one : i32
  cf.br ^end(%sum : i32)
^right:
  cf.assert %c, "no"
  cf.switch %k : i32, [default: ^end(%one : i32), 3: ^left]
^end(%r: i32):
  %s = func.call @branches(%c, %r) : (i1, i32) -> i32
  return %s : i32
}
// -----
func.func @loop(%n: index, %m: memref<?xf32>, %c: i1, %x: f32) -> f32 {
  %r = scf.for %i = %n to %n step %n iter_args(%a = %x) -> f32 {
    %v = memref.load %m[%i] : memref<?xf32>
    %s = scf.if %c -> f32 {
      %t = arith.addf %a, %v : f32
      %u = arith.mulf %t, %t : f32
      scf.yield %u : f32
    } else {
      scf.yield %v : f32
    }
    scf.if %c {
      memref.store %s, %m[%i] : memref<?xf32>
      "t.other"() : () -> ()
    } else {
      scf.yield
    }
    scf.yield %s : f32
  }
  return %r : f32
}
// -----
func.func @regions(%c: i1, %k: i32, %n: index) {
  %w = scf.while (%x = %k) : (i32) -> i32 {
    "t.other"() : () -> ()
    scf.condition(%c) %x : i32
  } do {
  ^bb0(%y: i32):
    %z = scf.execute_region -> i32 {
      %d = arith.muli %y, %y : i32
      cf.br ^next
    ^next:
      scf.yield %d : i32
    }
    scf.yield %z : i32
  }
  scf.index_switch %n
  case 1 {
    scf.yield
  }
  default {
    %p = arith.addi %w, %w : i32
    %q = arith.addi %p, %w : i32
  }
  return
}
// -----
func.func @parallel(%n: index, %x: f32, %t: tensor<4xf32>, %u: tensor<1xf32>) {
  %r = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x) -> f32 {
    %v = tensor.extract %t[%i] : tensor<4xf32>
    scf.reduce(%v : f32) {
    ^bb0(%a: f32, %b: f32):
      %s = arith.addf %a, %b : f32
      scf.reduce.return %s : f32
    }
  }
  %f = scf.forall (%i) in (4) shared_outs(%o = %t) -> tensor<4xf32> {
    %j = arith.addi %i, %i : index
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %u into %o[%i] [1] [1] : tensor<1xf32> into tensor<4xf32>
    }
  }
  scf.forall (%i) in (4) {
    %j = arith.addi %i, %i : index
  }
  return
}
// -----
func.func @affine(%m: memref<8xf32>, %x: f32) {
  affine.for %i = 0 to 4 {
    %j = affine.apply affine_map<(d) -> (d + 1)>(%i)
    %v = affine.if affine_set<(d) : (d >= 2)>(%i) -> f32 {
      %w = affine.load %m[%j] : memref<8xf32>
      affine.yield %w : f32
    } else {
      affine.yield %x : f32
    }
    affine.parallel (%k) = (0) to (8) {
      affine.store %v, %m[%k] : memref<8xf32>
    }
  }
  return
}
// -----
memref.global "private" @table : memref<4xf32>
func.func @memory(%n: index, %x: f32) {
  memref.alloca_scope {
    %m = memref.alloca() : memref<4xf32>
    %old = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
    ^bb0(%now: f32):
      %next = arith.addf %now, %x : f32
      memref.atomic_yield %next : f32
    }
  }
  %g = tensor.generate {
  ^bb0(%i: index):
    %y = arith.negf %x : f32
    tensor.yield %y : f32
  } : tensor<2xf32>
  %p = tensor.pad %g low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<2xf32> to tensor<4xf32>
  return
}
// -----
memref.global "private" @blob : memref<1xi32> = dense_resource<blob>
func.func private @declared() -> i32
func.func @references() -> i32 {
  %g = memref.get_global @blob : memref<1xi32>
  %f = func.constant @declared : () -> i32
  %r = func.call @declared() : () -> i32
  return %r : i32
}
{-# dialect_resources: { builtin: { blob: "0x0400000001000000" } } #-}
// -----
module attributes {gpu.container_module} {
  func.func @last() {
    "t.other"() : () -> ()
    return
  }
}
// -----
func.func private @caller() {
  func.call @"last one"() : () -> ()
  return
}
func.func private @"last one"()
// -----
gpu.binary @built [#gpu.object<#nvvm.target, "">]
gpu.module @kernels {
  memref.global "private" @shared : memref<4xf32>
  gpu.func @sum(%x: f32) kernel {
    %y = arith.negf %x : f32
    %r = gpu.all_reduce %y {
    ^bb0(%a: f32, %b: f32):
      %s = arith.addf %a, %b : f32
      gpu.yield %s : f32
    } : (f32) -> f32
    gpu.return
  }
  func.func @helper() {
    return
  }
}
func.func @launch(%n: index) {
  gpu.launch blocks(%a, %b, %c) in (%d = %n, %e = %n, %f = %n)
             threads(%g, %h, %i) in (%j = %n, %k = %n, %l = %n) {
    %p = arith.addi %a, %g : index
    %q = arith.addi %p, %n : index
    gpu.terminator
  }
  return
}
