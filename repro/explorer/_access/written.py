"""Which reads need watching, going by the names that threads have written so far."""

# The attribute that stands for all those of an object which the interpreter reads by itself.
SPECIAL = "<special>"
# Among the written names once one of these is, since a read of any attribute may race with that.
LOOKUP = "<lookup>"
_LOOKUP_HOOKS = ("__getattr__", "__getattribute__", "__class__", "__bases__")


class WrittenNames:
    """The names that threads have written to, in any run. Reads of others need no watching."""

    def __init__(self) -> None:
        self.anywhere: set[str] = set()
        self.on_classes: set[str] = set()
        self.ignored: set[str] = set()  # names whose reads are not being watched
        self.missed = False  # a run has written one of those, so its record has gaps

    def add(self, name: str) -> None:
        self.anywhere.add(name)
        self.missed |= name in self.ignored

    def add_on_class(self, name: str) -> None:
        self.missed |= name not in self.on_classes
        self.on_classes.add(name)

    def add_special(self, name: str) -> None:
        """`name` is one of the attributes that `SPECIAL` stands for."""
        self.add_on_class(SPECIAL)
        self.add(SPECIAL)
        if name in _LOOKUP_HOOKS:
            self.add(LOOKUP)
