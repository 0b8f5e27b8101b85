"""Finds the values that pass between segments without the host ever reading them."""

import weakref

from plait.graph.ir import Value
from plait.kernels.segment import Segment
from plait.runtime.executable import Executable

_found: weakref.WeakKeyDictionary[Executable, frozenset[Value]] = weakref.WeakKeyDictionary()


def resident_values(executable: Executable) -> frozenset[Value]:
    if (values := _found.get(executable)) is None:
        build, works = executable.build, executable.works
        made = {value for work in works if isinstance(work, Segment) for value in work.outputs}
        values = _found[executable] = frozenset(made).difference(
            build.outputs,
            *(work.inputs for work in works if not isinstance(work, Segment)),
            *(bind.operands for stage in build.stages for bind in stage.binds),
        )
    return values
