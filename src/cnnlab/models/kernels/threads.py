"""Running a compiled function on PyTorch's own OpenMP threads.

Any other pool would fight those, which keep spinning between operators. Numba's `prange` can share
them too, but it optimises a loop's body four times over, which tripled the time to compile.
"""

import ctypes
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from cnnlab.models.kernels.vectors import SIZE, WORD, intrinsic

_ADDRESS = cgutils.voidptr_t
_WORK = ir.FunctionType(ir.VoidType(), [_ADDRESS])
_START = ir.FunctionType(ir.VoidType(), [_WORK.as_pointer(), _ADDRESS, WORD, WORD])

# A symbol is also looked for in what the library depends on, and so in the OpenMP that it uses.
START = ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value


@intrinsic
def on_threads(typing: Any, start: Any, function: Any, shares: Any, arguments: Any) -> Any:
    """Call `function(share, shares, *arguments)` once for each share. `start` is START."""
    call = function.get_call_type(typing, (types.int64, types.int64, *arguments), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, _, count, given = values
        # OpenMP may grant fewer threads than shares, so each takes the next share that is left.
        job = cgutils.make_anonymous_struct(builder, [SIZE(0), count, given])
        work = ir.Function(builder.module, _WORK, builder.module.get_unique_name("work"))
        work.linkage = "internal"
        own = ir.IRBuilder(work.append_basic_block())
        shared = own.bitcast(work.args[0], job.type.as_pointer())
        taken, *rest = (cgutils.gep_inbounds(own, shared, 0, field) for field in range(3))
        total, passed = map(own.load, rest)
        with cgutils.for_range(own, total):
            share = own.atomic_rmw("add", taken, SIZE(1), "monotonic")
            with own.if_then(own.icmp_signed("<", share, total)):
                compiled = function.dispatcher.overloads[call.args]
                context.add_linking_libs([compiled.library])
                each = [share, total, *cgutils.unpack_tuple(own, passed)]
                context.call_internal_no_propagate(own, compiled.fndesc, call, each)
        own.ret_void()
        pointer = builder.bitcast(cgutils.alloca_once_value(builder, job), _ADDRESS)
        threads = builder.trunc(count, WORD)
        builder.call(
            builder.inttoptr(address, _START.as_pointer()), [work, pointer, threads, WORD(0)]
        )

    return types.void(start, function, shares, arguments), generate
