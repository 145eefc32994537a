"""Our search for an order, as `optimize=` of opt_einsum and cotengra."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from crosskern._core import Device, find_order

if TYPE_CHECKING:
    PathOptimizer = object
else:
    # opt_einsum takes any other object for a path.
    try:
        from opt_einsum.paths import PathOptimizer
    except ImportError:
        PathOptimizer = object

Term = Collection[Hashable]


class Optimizer(PathOptimizer):
    """Searches for `search_time` seconds, or briefly.

    `minimize="time"` takes the predicted time on `device` for the cost. With
    `largest_tensor`, cotengra gets a tree that is sliced to so many elements.
    """

    def __init__(
        self,
        *,
        largest_tensor: int | None = None,
        search_time: float | None = None,
        minimize: Literal["cost", "time"] = "cost",
        device: Device | str | None = None,
    ) -> None:
        self.largest_tensor = largest_tensor
        self.options: dict[str, Any] = {
            "search_time": search_time,
            "minimize": minimize,
            "device": device,
        }

    def __call__(
        self,
        inputs: Sequence[Term],
        output: Term,
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        """The path for opt_einsum, whose `memory_limit` counts elements."""
        limits = [it for it in (self.largest_tensor, memory_limit) if it is not None]
        limit = min(limits, default=None)
        path, sliced = find_order(
            inputs, output, size_dict, largest_tensor=limit, **self.options
        )
        if sliced:
            raise ValueError(
                f"only slices keep to {limit} elements, and a path has none; "
                "use cotengra or an EinsumPlan"
            )
        return path

    def search(
        self, inputs: Sequence[Term], output: Term, size_dict: Mapping[Any, int]
    ) -> Any:
        """The `ContractionTree` for cotengra."""
        from cotengra import ContractionTree

        path, sliced = find_order(
            inputs,
            output,
            size_dict,
            largest_tensor=self.largest_tensor,
            **self.options,
        )
        tree = ContractionTree.from_path(inputs, output, size_dict, path=path)
        for label in sliced:
            tree.remove_ind_(label)
        return tree
