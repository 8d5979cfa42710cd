"""`transform=`: the user's function of a whole batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparkdata.arguments import shown
from sparkdata.devices.torch.tensors import is_tensor
from sparkdata.errors import DataError
from sparkdata.loader.batch import Batch, each_part, total_bytes
from sparkdata.loader.mapstyle.nests import LeafPath, flattened, leaves_of, map_leaves, value_of
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import Runner
from sparkdata.messages import Option, phrase
from sparkdata.model.containers import DataSet, MultiDataSet
from sparkdata.model.slots import ROLES


class Transformer:
    def __init__(
        self,
        function: Callable[[Any, np.random.Generator], Any],
        key_of: Callable[[int], int],
        plan: Plan,
        runner: Runner,
    ) -> None:
        """`key_of` seeds a step. `plan` is of the steps that follow."""
        self._function, self._key_of, self._plan, self._runner = function, key_of, plan, runner

    def __call__(self, batch: Batch) -> Batch:
        value, key = value_of(batch), self._key_of(batch.step)
        if not isinstance(batch.form, str):  # a collate_fn may return the dataset's memory
            value = map_leaves(lambda path, leaf: each_part(_copy, leaf), value)
            self._expect(value)
        given = {id(leaf): leaf for _, leaf in leaves_of(value)}
        result = _checked(self._function(value, np.random.default_rng(key)), value)

        def owned(path: LeafPath, leaf: Any) -> Any:
            """New ones are copied, since the function may write into them for a later batch."""
            return leaf if given.pop(id(leaf), None) is leaf else each_part(_copy, leaf)

        result = map_leaves(owned, result)
        self._expect(result)
        arrays, nest = flattened(result, self._plan, is_owned=True)
        rows = max(map(len, arrays.values()), default=0)
        # The rows may be others now, so they get new ids to seed a `preprocessor=`.
        ids = np.arange(rows) + (key >> 2) if self._plan.steps else None
        return Batch(arrays, ids, batch.epoch, batch.step, (0, rows), nest)

    def _expect(self, value: Any) -> None:
        self._runner.expect(total_bytes(leaf for _, leaf in leaves_of(value)))


def _checked(result: Any, given: Any) -> Any:
    if isinstance(result, DataSet | MultiDataSet):
        try:
            return type(result)(*(getattr(result, role) for role in (*ROLES, "extras")))
        except DataError as error:
            raise DataError(Option("transform"), f" returned a faulty batch: {error}") from None
    is_dataset = isinstance(given, DataSet | MultiDataSet)
    if result is None or is_dataset:
        expected = "a DataSet or a MultiDataSet" if is_dataset else "a batch"
        raise DataError(
            Option("transform"),
            f" must return {expected}, but it returned {shown(result)}. Return the batch, also ",
            phrase("if you changed it in place. For tuples and dicts, pass {output}."),
        )
    return result


def _copy(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return np.array(leaf, leaf.dtype.newbyteorder("="), order="C")
    return leaf.clone() if is_tensor(leaf) else leaf
