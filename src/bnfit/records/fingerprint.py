"""A short digest of coded records, by which a model later knows the records it was fitted to."""

import zlib

import numpy as np

from bnfit.engine.runtime.hashing import GOLDEN, scrambled
from bnfit.engine.runtime.jit import kernel, u64
from bnfit.engine.runtime.threads import Workers, split
from bnfit.records.encoded import Records
from bnfit.records.sequences import Sequences
from bnfit.utils.arrays import Codes, Ints

_RUN = 16384
_CELLS_A_TASK = 2**22


def fingerprint(records: Records, workers: Workers) -> str:
    """It ignores the order of rows and of columns. Model files hold it, so it must never change."""
    names = [zlib.crc32(node.encode(errors="replace")) | 1 for node in records.network.nodes]
    keys, bits = np.array(names, np.uint32), records.weights.view(np.uint64)
    codes, numbers = records.cells.codes, records.cells.numbers.view(np.uint64)
    number_keys = keys[np.isin(records.network.nodes, records.network.continuous)]
    if records.sequences is not None:
        bits = np.where(bits, bits ^ _places(records, records.sequences, keys), 0)

    def digest(rows: range) -> int:
        padded, sums = np.pad(keys, (0, 3)), np.empty(_RUN, np.uint32)
        return _digest(codes, padded, numbers, number_keys, bits, rows.start, rows.stop, sums)

    runs = split(len(bits), (codes.size + 4 * numbers.size) // _CELLS_A_TASK)
    return f"{sum(workers.map(digest, runs)) % 2**64:016x}"


def _places(records: Records, sequences: Sequences, keys: Ints) -> Ints:
    """For each row, a digest of its step and of all that its sequence holds."""
    step = sequences.step.astype(np.uint64) * GOLDEN + np.uint64(1)
    cells = sum(
        np.uint64(key) * (codes + 1).astype(np.uint64)
        for key, codes in zip(keys, records.cells.codes, strict=True)
    ) + records.cells.numbers.view(np.uint64).sum(axis=0)
    whole = np.zeros(len(sequences.length), np.uint64)
    np.add.at(whole, sequences.of_row, cells * (step ^ step >> np.uint64(29)))
    return np.asarray(whole[sequences.of_row] + step)


@kernel
def _digest(
    codes: Codes,
    keys: Ints,
    numbers: Ints,
    number_keys: Ints,
    weights: Ints,
    start: int,
    stop: int,
    sums: Ints,
) -> int:
    total, last = u64(0), len(codes) - 1
    for first in range(start, stop, _RUN):
        count = u64(min(_RUN, stop - first))
        for row in range(count):
            sums[row] = 0
        for node in range(0, len(codes), 4):  # four columns a pass; past the last one, keys are 0
            one, two, three = min(node + 1, last), min(node + 2, last), min(node + 3, last)
            first_key, key_one, key_two, key_three = keys[node : node + 4]
            for row in range(count):
                place = u64(first) + row
                sums[row] += (
                    first_key * np.uint32(codes[u64(node), place] + 1)
                    + key_one * np.uint32(codes[u64(one), place] + 1)
                    + key_two * np.uint32(codes[u64(two), place] + 1)
                    + key_three * np.uint32(codes[u64(three), place] + 1)
                )
        for node in range(len(number_keys)):
            key = number_keys[node]
            for row in range(count):
                bits = numbers[node, u64(first) + row]
                sums[row] += key * np.uint32(bits ^ (bits >> u64(32)) ^ (bits >> u64(45)))
        for row in range(count):
            weight = weights[u64(first) + row]
            total += scrambled(u64(sums[row]) ^ weight) if weight else u64(0)
    return total
