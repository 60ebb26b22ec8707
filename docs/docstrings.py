"""A Griffe extension that gives the API reference what only the running code knows."""

import inspect
import re

import griffe


class RunningCode(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        """A setting has its default and its help in a call that makes a dataclass field."""
        if "dataclass" in attr.parent.labels and isinstance(attr.value, griffe.ExprCall):
            field = getattr(griffe.dynamic_import(attr.parent.path), "__dataclass_fields__", {}).get(
                attr.name
            )
            if field and "help" in field.metadata:
                attr.value = repr(field.default)
                attr.docstring = griffe.Docstring(field.metadata["help"], parent=attr)

    def on_package(self, *, pkg, **_):
        pkg.exports = griffe.dynamic_import("fastrl").__all__
        self._complete(pkg)

    def _complete(self, item):
        if item.is_function and item.parent.is_class and not item.docstring and "._core." in item.path:
            # A stub has the signature of a compiled method, but not its docstring.
            owner = griffe.dynamic_import(item.parent.path)
            if text := inspect.getdoc(vars(owner).get(item.name) or (lambda: None)):
                item.docstring = griffe.Docstring(text, parent=item, parser="google")
        if item.is_attribute and not (item.docstring and item.parent.is_class):
            item.value = None  # how it is computed is private
        if item.docstring:
            item.docstring.value = _with_marked_examples(item.docstring.value)
        for member in item.members.values():
            if not member.is_alias:
                self._complete(member)


def _with_marked_examples(text):
    """Only a section named "Examples" is rendered as code."""
    text = re.sub(r"^Example:$", "Examples:", text, flags=re.M)
    before, mark, doctest = text.partition("\n>>> ")
    return before + "\nExamples:" + (mark + doctest).replace("\n", "\n    ") if mark else text
