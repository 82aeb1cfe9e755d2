"""What each operation does to a frame: `do_load` runs `load`. `flow` handles the jumps."""

from taskgroup._races.operations import data, functions, variables

OPERATIONS = {
    name.removeprefix("do_"): function
    for module in (data, functions, variables)
    for name, function in vars(module).items()
    if name.startswith("do_")
}
