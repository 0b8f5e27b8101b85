"""A build's steps in Graphviz's DOT language."""

import plait

_COLOURS = {"native": "palegreen", "portable": "khaki", "borrowed": "lightsalmon"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def to_dot(name: str, build: plait.BuildReport) -> str:
    """An edge means that a step waits for another. Its tooltip lists a step's source nodes."""
    lines = ['node [shape=box, style="rounded,filled", fontname="sans-serif"]']
    for step in build.steps:
        label = _quoted(f"{step.index}: {step.op} ({step.kind})", *step.outputs.values())
        look = f"fillcolor={_COLOURS[step.kind]}, tooltip={_quoted(*step.sources)}"
        lines.append(f"{step.index} [label={label}, {look}]")
        lines += [f"{earlier} -> {step.index}" for earlier in step.waits_for]
    return f"digraph {_quoted(name)} {{\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(*lines: str) -> str:
    return '"' + "\n".join(lines).translate(_ESCAPES) + '"'
