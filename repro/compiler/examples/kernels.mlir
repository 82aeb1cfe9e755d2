// One function for each way that rematerialization can end.
!row = vector<8xi32>
!tile = vector<16xi32>
"builtin.module"() ({
  // %bias waits through the loop for its one user. Moving it there frees 8 registers: a tenth wave.
  "func.func"() <{function_type = (i32) -> (), sym_name = "gains_a_wave"}> ({
  ^entry(%address: i32):
    %bias = "arith.constant"() <{value = dense<1> : !row}> : () -> !row
    "cf.br"()[^loop] : () -> ()
  ^loop:
    %data = "t.load"(%address) : (i32) -> !tile
    %more = "t.store"(%data, %address) : (!tile, i32) -> i1
    "t.cond_br"(%more)[^loop, ^done] {frequency = 64} : (i1) -> ()
  ^done:
    "t.store"(%bias, %address) : (!row, i32) -> ()
    "func.return"() : () -> ()
  }) : () -> ()

  // Over its limit. Either constant would do, and the one with the colder user moves.
  "func.func"() <{function_type = (i1) -> (), sym_name = "spills_less"}> ({
  ^entry(%flag: i1):
    %often = "arith.constant"() <{value = dense<2> : !row}> : () -> !row
    %seldom = "arith.constant"() <{value = dense<3> : !row}> : () -> !row
    "cf.br"()[^work] {frequency = 8} : () -> ()
  ^work:
    %data = "t.load"() : () -> !tile
    "t.store"(%data) : (!tile) -> ()
    "t.cond_br"(%flag)[^hot, ^cold] {frequency = 8} : (i1) -> ()
  ^hot:
    "t.store"(%often) : (!row) -> ()
    "func.return"() {frequency = 7} : () -> ()
  ^cold:
    "t.store"(%seldom) : (!row) -> ()
    "func.return"() {frequency = 1} : () -> ()
  }) {register_limit = 28} : () -> ()

  // Moving %next saves one register, and a wave needs three. The attempt is undone.
  "func.func"() <{function_type = () -> (), sym_name = "rolls_back"}> ({
    %base = "arith.constant"() <{value = 64 : i32}> : () -> i32
    %next = "arith.addi"(%base, %base) : (i32, i32) -> i32
    "cf.br"()[^work] : () -> ()
  ^work:
    %data:2 = "t.load"(%base) : (i32) -> (!tile, vector<12xi32>)
    %flag = "t.load"() : () -> i1
    "t.store"(%data#0, %data#1, %flag) : (!tile, vector<12xi32>, i1) -> ()
    "cf.br"()[^done] : () -> ()
  ^done:
    "t.store"(%next, %base) : (i32, i32) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()
