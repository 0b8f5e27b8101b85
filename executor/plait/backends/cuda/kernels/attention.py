"""Attention with a running softmax, so that the scores never reach memory.

A warp has one query, and a block's warps share each tile of keys. A lane scores one key of the
tile, and sums every 32nd column of the result.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial

from plait.backends.cuda.code import A_WARP, THREADS, WARP, Code
from plait.backends.cuda.values import Num
from plait.graph.types import FLOAT32
from plait.kernels import formulas, specs

_QUERIES = THREADS // WARP
_MOST_COLUMNS = 4
"""For each lane. A wider result takes several blocks, each of which finds the scores again."""

_LANE, _OWN_WARP = A_WARP.rank, f"({A_WARP.number})"


def attention(k: Code, spec: specs.Attention) -> None:
    height, span, length = map(k.extent, (spec.height, spec.span, spec.length))
    needed = -(-spec.length // WARP) if isinstance(spec.length, int) else _MOST_COLUMNS
    columns = max(1, min(needed, _MOST_COLUMNS))
    extents, tiles = [*spec.rows, spec.height, spec.length], [_QUERIES, columns * WARP]
    weights = k.shared(FLOAT32, _QUERIES, WARP)
    with k.each_tile(extents, tiles) as (*head, top, side):
        # Spare warps repeat the last query, since they must help with the keys.
        wanted = k.value(f"{top} + {_OWN_WARP}")
        query = k.value(f"{wanted} < {height} ? {wanted} : {height} - 1")
        own = [k.value(f"{side} + {column * WARP} + {_LANE}") for column in range(columns)]
        peak, total, sums = k.variable(-math.inf), k.variable(0), [k.variable(0) for _ in own]
        with k.loop(0, span, WARP) as first:
            score = _score(k, spec, head, query, first)
            greater = partial(formulas.at_least, k)
            new_peak = k.across(A_WARP, greater(peak, score), greater)
            # While every key so far is masked, there is nothing to scale by.
            base = k.where(new_peak == -math.inf, 0, new_peak)
            weight, decay = k.exp(score - base), k.exp(peak - base)
            k.assign(peak, new_peak)
            k.assign(total, k.fma(total, decay, weight))
            k.assign(f"{weights}[{_OWN_WARP}][{_LANE}]", weight)
            k.barrier()
            for part, column in zip(sums, own, strict=True):
                k.assign(part, part * decay)
                count = k.value(f"{column} < {length} ? {_piece(span, first)} : 0")
                with k.loop(0, count) as key:
                    share = k.value(f"{weights}[{_OWN_WARP}][{key}]", FLOAT32)
                    value = k.load(spec.values, *head, f"{first} + {key}", column)
                    k.assign(part, k.fma(share, value, part))
            k.barrier()
        whole = k.across(A_WARP, total, operator.add)
        for part, column in zip(sums, own, strict=True):
            with k.block(f"if ({wanted} < {height} && {column} < {length})"):
                # With no keys at all, the result is the empty sum.
                result = f"{span} == 0 ? 0 : {part / whole}"
                k.assign(k.at(spec.output, *head, query, column), result)


def _piece(extent: str, first: str) -> str:
    """How much of a tile lies within `extent`."""
    return f"({extent} - {first} < {WARP} ? {extent} - {first} : {WARP})"


def _score(k: Code, spec: specs.Attention, head: Sequence[Num], query: Num, first: str) -> Num:
    """This lane's key against the query, through the formula. Beyond the span it is -inf."""
    span, depth = k.extent(spec.span), k.extent(spec.depth)
    # The odd pitch puts each lane's key in another bank.
    keys = k.shared(FLOAT32, WARP, WARP + 1)
    key, dot = k.value(f"{first} + {_LANE}"), k.variable(0)
    with k.loop(0, depth, WARP) as start:
        width = k.value(_piece(depth, start))
        with k.loop(_OWN_WARP, WARP, _QUERIES) as row:
            element = k.at(spec.keys, *head, f"{first} + {row}", f"{start} + {_LANE}")
            inside = f"{first} + {row} < {span} && {_LANE} < {width}"
            k.assign(f"{keys}[{row}][{_LANE}]", f"{inside} ? {element} : 0")
        k.barrier()
        with k.loop(0, width) as i:
            factor = k.load(spec.queries, *head, query, f"{start} + {i}")
            k.assign(dot, k.fma(factor, k.value(f"{keys}[{_LANE}][{i}]", FLOAT32), dot))
        k.barrier()
    score = k.variable(-math.inf)
    with k.block(f"if ({key} < {span})"):
        inputs = [dot, *(k.load(operand, *head, query, key) for operand in spec.operands)]
        k.assign(score, formulas.render(k, spec.formula, inputs))
    return score
