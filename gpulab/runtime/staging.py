"""Host arrays on the device for the length of one launch."""

from collections.abc import Callable, Sequence

import numpy as np

from gpulab.backends.arrays import ArrayView, host_bytes
from gpulab.backends.bare_addresses import may_hide_pointers
from gpulab.backends.descriptors import Encoded
from gpulab.backends.protocol import Argument, Queue, origin_of
from gpulab.backends.snapshot import read
from gpulab.errors import LaunchError
from gpulab.launch_config import Bounds, PackedArguments
from gpulab.runtime.arguments import PROTECTED
from gpulab.stopping import despite_stop


def copy_in(
    queue: Queue, arguments: Sequence[Argument], allocate: Callable[[int], int] | None = None
) -> dict[int, int]:
    """Return each host array's device address, by its index. Views that overlap here overlap there too.

    The memory is the queue's, unless `allocate` gives some that lasts longer.
    """
    hosted = [(i, argument.array) for i, argument in enumerate(arguments) if argument.array and argument.array.on_host]
    addresses = {}
    for start, end, members in join_overlapping(hosted):
        # Place the span so that its most demanding member is aligned.
        position, strictest = max(members, key=lambda member: arguments[member[0]].alignment)
        padding = (start - strictest.address - strictest.lead) % arguments[position].alignment
        base = (allocate or queue.allocate)(end - start + padding) + padding
        queue.upload(base, host_bytes(start, end - start))
        for position, array in members:
            addresses[position] = base + array.address - start
            if (addresses[position] + array.lead) % arguments[position].alignment:
                raise LaunchError(
                    f"{arguments[position].name} must be aligned to {arguments[position].alignment} bytes, but it "
                    "overlaps another argument at an offset that rules this out. Pass a copy of one of them."
                )
    return addresses


def make_call(
    arguments: Sequence[Argument],
    addresses: dict[int, int],
    checked: bool,
    queue: Queue | None = None,
    encoded: dict[int, Encoded] | None = None,
) -> PackedArguments:
    """`addresses` gives, by index, where the arrays that were copied are.

    A `queue` fills the lists of pointers, and encodes the textures and tensor maps, unless those come `encoded`.
    """
    packed, arrays = [argument.data for argument in arguments], []
    for index, argument in enumerate(arguments):
        if array := argument.array:
            address, (position, offset) = addresses.get(index, array.address), origin_of(arguments, index)
            packed[index] = (address + array.lead).to_bytes(8, "little")
            offset = -1 if argument.descriptor else offset  # No parameter holds its address.
            arrays.append(Bounds(position, argument.name, address, array.size, array.itemsize, offset, array.lead))
        if argument.descriptor and encoded:
            packed[index] = encoded[index].data
        elif argument.descriptor and queue:
            packed[index] = queue.encode(argument.descriptor, device_address(arguments, addresses, index)).data
    count = sum(not argument.place for argument in arguments)
    if count < len(arguments):
        _join_members(arguments, packed, addresses, queue)
    names = [argument.name for argument in arguments[:count]]
    has_lists = any(argument.has_members and argument.array for argument in arguments)
    return PackedArguments(
        packed[:count], names, arrays, checked, not has_lists or any(map(may_hide_pointers, arguments))
    )


def device_address(arguments: Sequence[Argument], addresses: dict[int, int], index: int) -> int:
    """Of an argument's array, or 0 if it has none."""
    array = arguments[index].array
    return addresses.get(index, array.address) if array else 0


def _join_members(
    arguments: Sequence[Argument], packed: list[bytes], addresses: dict[int, int], queue: Queue | None
) -> None:
    """Bit fields share their bytes, so each member is added to what is there."""
    totals = [0] * len(arguments)
    for index, argument in reversed(list(enumerate(arguments))):
        if argument.has_members and not argument.array:
            packed[index] = totals[index].to_bytes(len(argument.data), "little")
        elif argument.has_members and argument.array and queue:
            queue.upload(addresses[index], np.frombuffer(totals[index].to_bytes(argument.array.size, "little"), "B"))
        if place := argument.place:
            totals[place.holder] |= int.from_bytes(packed[index], "little") << 8 * place.offset


def join_overlapping(arrays: list[tuple[int, ArrayView]]) -> list[tuple[int, int, list[tuple[int, ArrayView]]]]:
    """The start, the end and the members of each stretch of memory that the arrays cover."""
    spans: list[tuple[int, int, list[tuple[int, ArrayView]]]] = []
    for position, array in sorted(arrays, key=lambda pair: pair[1].address):
        start, end, members = array.address, array.address + array.size, [(position, array)]
        if spans and start < spans[-1][1]:
            start, reached, earlier = spans.pop()
            end, members = max(end, reached), earlier + members
        spans.append((start, end, members))
    return spans


def copy_back(queue: Queue, name: str, arguments: Sequence[Argument], addresses: dict[int, int]) -> None:
    """Bring back what the kernel may have written. If that is a protected array, change nothing."""
    written = [(i, array) for i in addresses if arguments[i].may_write and (array := arguments[i].array)]
    writable = [array for _, array in written if not array.protection]
    for position, array in written:
        if array.protection:
            changed = host_bytes(array.address, array.size) != read(queue, addresses[position], array.size)
            for other in writable:  # A write through a writable view of the same memory is allowed.
                offset = other.address - array.address
                changed[max(offset, 0) : max(offset + other.size, 0)] = False
            if changed.any():
                raise LaunchError(
                    f"{name} wrote to {arguments[position].name}, but {PROTECTED[array.protection]}. "
                    "No host array was changed."
                )

    def download() -> None:
        for position, array in written:
            if not array.protection:
                queue.download(addresses[position], host_bytes(array.address, array.size))
        queue.wait()

    try:
        download()
    except KeyboardInterrupt:
        despite_stop(download)
        for array in writable:
            array.mark_written()
        raise KeyboardInterrupt(f"{name} had ended, so all its results were copied back.") from None
