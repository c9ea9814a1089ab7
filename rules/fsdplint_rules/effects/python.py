"""Effects of the language and its standard library."""

from fsdplint_rules.effects.effect import effect

EFFECTS = {
    "new": effect(options="foreign stateful fields data"),
    "data": effect(),
    "same": effect("value=0"),
    "progress": effect("value=0:iterable"),
    "constant": effect(options="!value"),
    "builtin": effect(),
    "partial": effect(),
    "copy": effect("value=0", "deep"),
    "exit": effect(),
    "environment": effect("name=0:key"),
    "unstable": effect("moment", "!source=clock,random,process", interest=1),
    "import_module": effect("name=0:name"),
    "replace": effect("value=0"),
    "option": effect(),
    "options": effect(options="rest"),
    "submit": effect(),
    "exit_stack": effect(),
    "tolerate": effect(),
}
