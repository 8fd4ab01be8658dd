"""Parameters of edits, under names such as ``edits__fair__bound``."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

from sklearn.base import BaseEstimator

from formulations.core.inputs import refuse_bare_c

Method = TypeVar("Method", bound=Callable[..., Any])


def refusing_bare_c(method: Method) -> Method:
    """Make ``C=`` raise the error that explains budget and cost."""

    @wraps(method)
    def checked(*arguments: object, **keywords: object) -> object:
        refuse_bare_c(keywords)
        return method(*arguments, **keywords)

    return cast(Method, checked)


class EditParameters(BaseEstimator):
    """Lets searches reach each edit and its fields. Setting one never changes the user's dict."""

    edits: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if deep and isinstance(self.edits, Mapping):
            for name, edit in self.edits.items():
                params[f"edits__{name}"] = edit
                for field in fields(edit) if is_dataclass(edit) else ():
                    params[f"edits__{name}__{field.name}"] = getattr(edit, field.name)
        return params

    @refusing_bare_c
    def set_params(self, **params: Any) -> Self:
        nested = sorted(key for key in params if key.startswith("edits__"))
        super().set_params(**{key: value for key, value in params.items() if key not in nested})
        for key in nested:
            if key not in (known := self.get_params()):
                others = [name for name in known if name.startswith("edits__")]
                raise ValueError(f"Invalid parameter {key!r}. Those of the edits are {others}.")
            name, _, field = key.removeprefix("edits__").partition("__")
            edit = replace(self.edits[name], **{field: params[key]}) if field else params[key]
            self.edits = {**self.edits, name: edit}
        return self
