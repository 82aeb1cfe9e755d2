// Three modules of two functions each: a loop of 3 whose body is a loop of 2.
// That is the smallest input on which LLVM 13.0.0's ordering starves two workers.
"builtin.module"() ({
  "builtin.module"() <{sym_name = "scale"}> ({
    "func.func"() <{function_type = (i32) -> i32, sym_name = "double"}> ({
    ^entry(%x: i32):
      %y = "arith.addi"(%x, %x) : (i32, i32) -> i32
      "func.return"(%y) : (i32) -> ()
    }) : () -> ()
    "func.func"() <{function_type = (i32) -> i32, sym_name = "square"}> ({
    ^entry(%x: i32):
      %y = "arith.muli"(%x, %x) : (i32, i32) -> i32
      "func.return"(%y) : (i32) -> ()
    }) : () -> ()
  }) : () -> ()
  "builtin.module"() <{sym_name = "bits"}> ({
    "func.func"() <{function_type = (i32) -> i32, sym_name = "clear"}> ({
    ^entry(%x: i32):
      %y = "arith.xori"(%x, %x) : (i32, i32) -> i32
      "func.return"(%y) : (i32) -> ()
    }) : () -> ()
    "func.func"() <{function_type = (i32) -> i32, sym_name = "keep"}> ({
    ^entry(%x: i32):
      %y = "arith.andi"(%x, %x) : (i32, i32) -> i32
      "func.return"(%y) : (i32) -> ()
    }) : () -> ()
  }) : () -> ()
  "builtin.module"() <{sym_name = "bounds"}> ({
    "func.func"() <{function_type = (i32) -> i32, sym_name = "least"}> ({
    ^entry(%x: i32):
      %y = "arith.minsi"(%x, %x) : (i32, i32) -> i32
      "func.return"(%y) : (i32) -> ()
    }) : () -> ()
    "func.func"() <{function_type = (i32) -> i32, sym_name = "most"}> ({
    ^entry(%x: i32):
      %y = "arith.maxsi"(%x, %x) : (i32, i32) -> i32
      "func.return"(%y) : (i32) -> ()
    }) : () -> ()
  }) : () -> ()
}) : () -> ()
