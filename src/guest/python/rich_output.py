"""Turns what a cell of interpreter.py shows into MIME bundles, and sends them as protocol/cells.hpp says."""

import _thread
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_OUTPUTS = 1000
PART_SIZE = 60 << 10
# What a cell displays leaves this much room for its value.
VALUE_RESERVE = 64 << 10
# A record's own bytes, beside its plain text.
TEXT_OVERHEAD = 128

METHODS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_json_": "application/json",
}


def encode(mime_type: str, data: "Any") -> bytes:
    """Returns the data as Jupyter has it: JSON for a JSON type, base64 for other bytes, and otherwise the text."""
    if mime_type == "application/json" or mime_type.endswith("+json"):
        import json

        return json.dumps(data, allow_nan=False).encode()
    if isinstance(data, str):
        return data.encode(errors="backslashreplace")
    if mime_type.startswith("text/") or mime_type.endswith("+xml"):
        return bytes(memoryview(data))
    import binascii

    return binascii.b2a_base64(data, newline=False)


def is_figure(item: object) -> bool:
    return isinstance(item, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def draw(figure: "Any") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue()


def bundle_of(item: "Any") -> "dict[str, bytes]":
    bundle = {"image/png": encode("image/png", draw(item))} if is_figure(item) else {}
    # The methods are looked up on the type, since a proxy or a mock answers to any name.
    for name in ("_repr_mimebundle_", *METHODS):
        mime_type = METHODS.get(name)
        # A picture needs only one format.
        if not hasattr(type(item), name) or ("image/png" if name == "_repr_jpeg_" else mime_type) in bundle:
            continue
        try:
            method = getattr(item, name)
            data = method() if mime_type else method(include=None, exclude=None)
            data = data[0] if isinstance(data, tuple) else data
            if data is not None:
                forms = {mime_type: data} if mime_type else data
                bundle.update({key: encode(key, value) for key, value in forms.items()})
        except NotImplementedError:
            pass
        except Exception as error:
            print(f"{type(item).__name__}.{name} has failed: {error!r}", file=sys.stderr)
    if "text/plain" not in bundle:
        bundle["text/plain"] = encode("text/plain", repr(item))
    return bundle


def shorten(text: bytes, limit: int) -> bytes:
    """Keeps the start and the end, with `limit` bytes in all."""
    if len(text) <= limit:
        return text
    head, tail = (
        part.decode(errors="ignore").encode() for part in (text[: limit // 2], text[len(text) - limit // 2 :])
    )
    return b"%s\n[... %d bytes left out ...]\n%s" % (head, len(text) - len(head) - len(tail), tail)


def size_of(bundle: "dict[str, bytes]") -> int:
    return 8 + sum(16 + len(key.encode()) + len(data) for key, data in bundle.items())


class Outputs:
    """The outputs of the present cell, within its limits."""

    def __init__(self, send: "Callable[[bytes], int]") -> None:
        self.send = send
        self.pid = os.getpid()
        self.lock = _thread.RLock()
        self.is_open = False

    def begin(self, limit: int, text_limit: int) -> None:
        self.room, self.text_limit, self.reserve = limit, text_limit, min(VALUE_RESERVE, limit // 2)
        self.places = MAX_OUTPUTS
        self.was_cut = False
        self.shown_figures: "list[object]" = []
        self.is_open = True

    def end(self, exception: "dict[str, str] | None", text_limit: int) -> None:
        with self.lock:
            self.is_open = False
            self.shown_figures = []
            if exception:
                self.send_record(
                    b"x", {key: shorten(encode("text/plain", text), text_limit) for key, text in exception.items()}
                )
            self.send(b"e1" if exception else b"e0")

    def send_record(self, kind: bytes, record: "dict[str, bytes]") -> None:
        parts = [(2 * len(record)).to_bytes(8, "little")]
        for key, data in record.items():
            for text in (key.encode(), data):
                parts += len(text).to_bytes(8, "little"), text
        whole = b"".join(parts)
        for start in range(0, len(whole), PART_SIZE):
            self.send((b"+" if start else kind) + whole[start : start + PART_SIZE])

    def note_cut(self) -> None:
        if not self.was_cut:
            self.was_cut = True
            self.send(b"c")

    def show(self, item: "Any", is_value: bool = False, raw: bool = False) -> None:
        if os.getpid() != self.pid:
            print(repr(item))
            return
        if not self.is_open:
            return
        if is_figure(item):
            self.shown_figures.append(item)
        reserve, reserved_places = (0, 0) if is_value else (self.reserve, 1)
        if self.places <= reserved_places or self.room - reserve < TEXT_OVERHEAD:
            self.note_cut()
            return
        bundle = {key: encode(key, data) for key, data in item.items()} if raw else bundle_of(item)
        with self.lock:
            if self.is_open and self.fit(bundle, self.room - reserve):
                self.room -= size_of(bundle)
                self.places -= 1
                self.send_record(b"o", bundle)

    def fit(self, bundle: "dict[str, bytes]", room: int) -> bool:
        """Cuts the plain text, and drops the largest other forms, until it fits. Returns whether any is left."""
        text_limit = max(0, min(self.text_limit, room - TEXT_OVERHEAD))
        if len(bundle.get("text/plain", b"")) > text_limit:
            bundle["text/plain"] = shorten(bundle["text/plain"], text_limit)
            self.note_cut()
        while bundle and size_of(bundle) > room:
            del bundle[max(bundle, key=lambda key: (key != "text/plain", len(bundle[key])))]
            self.note_cut()
        return bool(bundle)

    def display(self, *items: object, raw: bool = False, **_: object) -> None:
        """Adds each item to the cell's outputs. With `raw`, the items are MIME bundles already."""
        for item in items:
            self.show(item, raw=raw)

    def show_value(self, value: object) -> None:
        self.show(value, is_value=True)

    @staticmethod
    def figure_registry() -> "Any":
        """Returns pyplot's list of open figures, or None."""
        return getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)

    def show_figure(self, manager: "Any") -> None:
        self.figure_registry().destroy(manager)
        figure = manager.canvas.figure
        is_new = not any(figure is shown for shown in self.shown_figures)
        if is_new and (figure.axes or figure.texts or figure.images or figure.artists):
            self.show(figure)
        # A cell may make any number of figures.
        self.shown_figures = [shown for shown in self.shown_figures if shown is not figure]

    def show_figures(self) -> None:
        """Shows and closes the figures that are open. If some cannot be drawn, it then raises the first's error."""
        registry = self.figure_registry()
        errors = []
        try:
            for manager in sorted(registry.get_all_fig_managers(), key=lambda each: each.num) if registry else ():
                try:
                    self.show_figure(manager)
                except Exception as error:
                    errors.append(error)
        finally:
            self.close_figures()
        if errors:
            raise errors[0]

    def close_figures(self) -> None:
        if self.figure_registry():
            self.figure_registry().destroy_all()

    def take_over_show(self, backend_bases: "Any") -> None:
        """`pyplot.show` and `Figure.show` end in this method on every backend that has no window."""
        backend_bases.FigureManagerBase.show = lambda manager: self.show_figure(manager)
