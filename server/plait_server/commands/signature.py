"""A model's inputs and outputs, as the commands print them."""

import plait


def signature_lines(program: plait.Program) -> list[str]:
    width = max((len(spec.name) for spec in (*program.inputs, *program.outputs)), default=0)
    return [
        f"  {role:<6}  {spec.name:<{width}}  {spec}"
        for role, specs in (("input", program.inputs), ("output", program.outputs))
        for spec in specs
    ]
