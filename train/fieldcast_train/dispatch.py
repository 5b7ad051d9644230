"""Route `predict` and `evaluate` by a model's task, and check which options that task supports."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import pandas as pd

from fieldcast_edge.errors import FieldcastError

if TYPE_CHECKING:
    from fieldcast_train.report.target_scores import EvaluationResult


@dataclass(frozen=True)
class Handler[Result]:
    """A function that is imported on first use, so that a command loads only its task's libraries.

    Attributes:
        target: The function, as "module:name".
        option_names: The keyword arguments that it takes.
    """

    target: str
    option_names: tuple[str, ...] = ()

    def __call__(self, *arguments: object, **options: object) -> Result:
        """Call the function with `arguments`, and with those `options` that it takes."""
        function: Callable[..., Result] = resolve_name(self.target)
        return function(*arguments, **{name: options[name] for name in self.option_names})


@dataclass(frozen=True)
class RowTask:
    """A task that predicts one result per row or image, as opposed to a forecast.

    Attributes:
        predict: Takes the model and the input paths, and returns the predictions.
        evaluate: Takes the model, the input paths and the report path, and writes the report.
    """

    predict: Handler[pd.DataFrame]
    evaluate: Handler[EvaluationResult]


ROW_TASKS = {
    "table": RowTask(
        predict=Handler("fieldcast_train.tables.predict:predict_table", ("date_order", "columns")),
        evaluate=Handler(
            "fieldcast_train.tables.evaluate:evaluate_table", ("date_order", "columns", "reference")
        ),
    ),
    "yield": RowTask(
        predict=Handler("fieldcast_train.yields.predict:predict_yield", ("what_if", "date_order")),
        evaluate=Handler(
            "fieldcast_train.yields.evaluate:evaluate_yield", ("date_order", "reference")
        ),
    ),
    "image": RowTask(
        predict=Handler("fieldcast_train.images.predict:predict_image"),
        evaluate=Handler("fieldcast_train.images.evaluate:evaluate_image", ("labels", "reference")),
    ),
}


def reject_unsupported_options(
    task: str, supported_tasks: Collection[str], options: Mapping[str, object]
) -> None:
    """Raise FieldcastError if any of `options` is set and `task` is not in `supported_tasks`.

    Args:
        options: Values by command-line option name. A falsy value means that it is not set.
    """
    for option, value in options.items():
        if value and task not in supported_tasks:
            raise FieldcastError(
                f"{option} is for {' and '.join(supported_tasks)} models, and this model's task is "
                f"{task}. Remove the option."
            )
