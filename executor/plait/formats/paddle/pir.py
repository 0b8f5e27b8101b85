"""Parses the JSON dialect of Paddle 3.

Its values become variables. The result of an in-place op is the variable that it overwrites, and
a list is just its items' variables.
"""

from typing import Any

from plait.formats.paddle.description import (
    Block,
    Description,
    Operation,
    Slot,
    Variable,
    dtype_of,
)

_OVERWRITTEN_OPERAND = {"assign_out_": 1, "batch_norm_": None, "sync_batch_norm_": None}
"""For the in-place ops whose first result is not their first operand."""

_NOT_FINITE = {"INF": float("inf"), "-INF": float("-inf"), "NaN": float("nan")}


def parse_pir(document: Any) -> Description:
    parser = _Parser()
    main = parser.block(document["program"]["regions"][0])
    fetches = {name: variable for _, name, variable in sorted(parser.fetches)}
    return Description("pir", main, fetches, parser.weights)


class _Parser:
    def __init__(self) -> None:
        self.weights: dict[str, Variable] = {}
        self.fetches: list[tuple[int, str, str]] = []
        self._names: dict[int, list[str]] = {0: []}

    def block(self, region: Any) -> Block:
        [source], block = region["blocks"], Block()
        for argument in source["args"]:
            number = argument["#"]
            block.arguments += self._declare(block, number, argument, f"argument{number}")
        for item in source["ops"]:
            self._add(item, block)
        return block

    def _declare(self, block: Block, number: int, value: Any, name: str) -> list[str]:
        type_ = value["TT"]
        if type_["#"] == "0.t_vec":
            declared = {f"{name}.{n}": _variable(item) for n, item in enumerate(type_["D"])}
        else:
            declared = {name: _variable(type_)}
        block.variables |= declared
        self._names[number] = list(declared)
        return list(declared)

    def _add(self, item: Any, block: Block) -> None:
        if item["#"] == "p":
            name = item["A"][3]
            self._declare(block, item["O"]["%"], item["O"], name)
            # An RNN's dropout state is a parameter, but has no record among the weights.
            if item.get("OA", [True])[0]:
                self.weights[name] = block.variables[name]
            return
        if unknown := [operand["%"] for operand in item["I"] if operand["%"] not in self._names]:
            raise ValueError(f"{item['#']} reads value {unknown[0]}, which nothing computes")
        operands = [self._names[operand["%"]] for operand in item["I"]]
        flat = [name for names in operands for name in names]
        attributes = {entry["N"]: _plain(entry["AT"]) for entry in item["A"]}
        numbers = [result["%"] for result in item["O"]]
        match item["#"]:
            case "1.data" | "1.feed":
                [name] = self._declare(block, numbers[0], item["O"][0], attributes["name"])
                if _is_persistable(item):
                    self.weights[name] = block.variables[name]
                else:
                    block.arguments.append(name)
            case "1.fetch":
                self.fetches.append((attributes["col"], attributes["name"], flat[0]))
            case "2.yield":
                block.results = flat
            case "0.combine":
                self._names[numbers[0]] = flat
            case "0.split":
                self._names |= {n: [name] for n, name in zip(numbers, flat, strict=True)}
            case "0.slice":
                self._names[numbers[0]] = [flat[attributes["index"]]]
            case _:
                block.operations.append(self._operation(item, operands, attributes, block))

    def _operation(
        self, item: Any, operands: list[list[str]], attributes: dict[str, Any], block: Block
    ) -> Operation:
        spelled = item["#"].removeprefix("1.")
        type_ = spelled.removesuffix("_")
        overwritten = _OVERWRITTEN_OPERAND.get(spelled, 0) if spelled != type_ else None
        outputs: dict[Slot, list[str]] = {}
        for slot, result in enumerate(item["O"]):
            number = result["%"]
            if slot == 0 and overwritten is not None:
                outputs[slot] = self._names[number] = operands[overwritten]
            elif number:
                outputs[slot] = self._declare(block, number, result, f"{type_}:{number}")
        inputs: dict[Slot, list[str]] = {n: names for n, names in enumerate(operands) if names}
        blocks = [self.block(region) for region in item.get("regions", ())]
        return Operation(type_, inputs, outputs, attributes, blocks)


def _is_persistable(item: Any) -> bool:
    flags = {entry["N"]: _plain(entry["AT"]) for entry in item.get("OA", ())}
    return any(flags.get("persistable", ()))


def _variable(type_: Any) -> Variable:
    if type_["#"] == "0.t_dtensor":
        return Variable(dtype_of(type_["D"][0]["#"]), tuple(map(int, type_["D"][1])))
    if type_["#"] == "1.t_dense_tensor_array":
        return Variable(dtype_of(type_["D"][0]["#"]), is_array=True)
    return Variable()


def _plain(tagged: Any) -> Any:
    if "VD" in tagged:
        return _NOT_FINITE[tagged["VD"]]
    if tagged["#"] == "0.a_array":
        return [_plain(item) for item in tagged["D"]]
    if tagged["#"] == "1.a_scalar":
        return tagged["D"][-1]  # After the name of its type.
    return tagged.get("D")
