"""Puts the library's hooks into the frameworks, for a recording that has no probes.

The hooks send the marks that uprobes would; see userspace/agent/hooks. Nothing in this file runs
during a step. `stallplane record` also runs it in jobs that lack this package, so it imports only
the standard library, as little of that as it can, and must work on Python 3.8.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Change = tuple[object, str, object]  # an object, one of its attributes, and the new value


class _Library:
    """The functions of userspace/agent/hooks/entry_points.h."""

    def __init__(self, path: str) -> None:
        import ctypes

        library = ctypes.PyDLL(path)
        self.wanted = library.stallplane_hooks_wanted
        self.claim = library.stallplane_hooks_claim
        self.notice = library.stallplane_hooks_notice
        self._wrap = library.stallplane_hooks_wrap
        self.wanted.restype = self.claim.restype = ctypes.c_bool
        self._wrap.restype = ctypes.py_object
        self._wrap.argtypes = ctypes.c_char_p, ctypes.py_object, ctypes.py_object

    def hook(self, kind: str, owner: object, name: str, context: object = None) -> Change:
        hook = self._wrap(kind.encode(), getattr(owner, name), context)
        if hook is None:
            raise MemoryError
        return owner, name, hook


def _torch_changes(library: _Library) -> list[Change]:
    """Hooks the layer below the Python code that torch.compile and TorchScript read.

    PyTorch's own optimiser hooks would be traced into compiled code, and it has none for fetches.
    """
    torch = sys.modules["torch"]
    start = torch.ops.profiler._record_function_enter_new
    end = torch.ops.profiler._record_function_exit
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    variable = torch.autograd.Variable

    start_packet = library.hook("torch_range_start", start, "_op")
    # The engine's class cannot be changed, but an instance has no state.
    base = type(variable._execution_engine)
    run_backward = library.hook("torch_backward", base, "run_backward")[2]
    members = {"run_backward": run_backward, "__module__": base.__module__, "__slots__": ()}
    changes = [
        start_packet,
        library.hook("torch_range_start", start.default, "_op"),
        library.hook("torch_range_end", end._RecordFunction, "_op"),
        library.hook("torch_new_iterator", iterator, "__init__"),
        library.hook("torch_new_iterator", iterator, "_reset"),
        (variable, "_execution_engine", type(base.__name__, (base,), members)()),
    ]
    # TorchScript knows an operator by the address of its function.
    torch.jit._builtins._register_builtin(start_packet[2], start._qualified_op_name)
    return changes


def _tensorflow_changes(library: _Library) -> list[Change]:
    context = sys.modules["tensorflow.python.eager.context"]
    iterators = sys.modules["tensorflow.python.data.ops.iterator_ops"]
    datasets = iterators.gen_dataset_ops
    optionals = iterators.optional_ops.gen_optional_ops
    return [
        library.hook("tf_new_iterator", datasets, "make_iterator", context),
        library.hook("tf_fetch", datasets, "iterator_get_next", context),
        library.hook("tf_fetch", datasets, "iterator_get_next_as_optional", context),
        library.hook("tf_has_value", optionals, "optional_has_value", context),
        library.hook("tf_pass_iterator", iterators.IteratorSpec, "_to_components", context),
        library.hook("tf_call_function", context.Context, "call_function", context),
    ]


def _keras_changes(library: _Library) -> list[Change]:
    """On its other backends, Keras fetches through tf.data or a DataLoader."""
    import itertools

    trainer = sys.modules["keras.src.backend.jax.trainer"]
    tools = itertools.starmap, itertools.repeat(())
    return [library.hook("keras_new_iterator", trainer.JAXEpochIterator, "_get_iterator", tools)]


class _Framework:
    def __init__(
        self,
        name: str,
        versions: tuple[str, str],
        find_changes: Callable[[_Library], list[Change]],
        only_with: str | None = None,
    ) -> None:
        self.name = name
        self.versions = versions  # the oldest and newest, as in docs/internals/versions.md
        self.find_changes = find_changes
        self.only_with = only_with  # a module without which there is nothing to hook


_FRAMEWORKS = {
    "torch": _Framework("PyTorch", ("2.1", "2.16"), _torch_changes),
    "tensorflow": _Framework("TensorFlow", ("2.13", "2.22"), _tensorflow_changes),
    "keras": _Framework("Keras", ("3.0", "3.16"), _keras_changes, "keras.src.backend.jax.trainer"),
}


def _release(version: str) -> list[int]:
    return [int(number) for number in version.split(".")[:2]]


def _install(library: _Library, package: str) -> None:
    """Makes all of a framework's changes or none. If none, the report says why."""
    framework = _FRAMEWORKS[package]
    if framework.only_with and framework.only_with not in sys.modules:
        return
    oldest, newest = framework.versions
    version = getattr(sys.modules.get(package), "__version__", "")
    try:
        if not _release(oldest) <= _release(version) <= _release(newest):
            raise ValueError(version)
        # Both `record` and `start` may ask, and each has its own copy of this module.
        if library.claim(list(_FRAMEWORKS).index(package)):
            for change in framework.find_changes(library):
                setattr(*change)
    except (AttributeError, KeyError, TypeError, ValueError):
        notice = (
            f"without probes, those of {framework.name} {version} cannot be marked, because that "
            f"version or build is not supported ({oldest} to {newest} are; or use "
            "--step-function, or stallplane.steps)"
        )
        library.notice(notice.encode(errors="replace"))


class Installer:
    """Hooks each framework once it has been imported."""

    def __init__(self, library_path: str, for_record: bool) -> None:
        self._library_path = library_path
        self._for_record = for_record
        self._library: _Library | None = None
        self._searches: set[tuple[int, str]] = set()

    def library_if_wanted(self) -> _Library | None:
        """Loads the library only now, since most Python processes import no framework."""
        self._library = self._library or _Library(self._library_path)
        return self._library if self._library.wanted(self._for_record) else None

    def _hook(self, package: str) -> None:
        try:
            library = self.library_if_wanted()
            if library:
                _install(library, package)
        except Exception:
            return

    def start(self) -> None:
        for package in _FRAMEWORKS:
            if sys.modules.get(package):
                self._hook(package)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def _hook_after_import(self, package: str, loader: Any) -> None:
        def imported() -> None:
            vars(loader).pop("exec_module", None)
            self._hook(package)

        def hook_exec_module() -> None:
            try:
                library = self.library_if_wanted()
                if library:
                    setattr(*library.hook("after_import", loader, "exec_module", imported))
            except Exception:
                return

        # find_spec holds the global import lock, under which importing ctypes could deadlock. The
        # importer calls this without that lock, just before exec_module.
        def create_module(spec: Any) -> Any:
            vars(loader).pop("create_module", None)
            hook_exec_module()
            return loader.create_module(spec)

        try:
            # Only the loader of a source file belongs to one module.
            if getattr(loader, "name", None) == package and "create_module" not in vars(loader):
                loader.create_module = create_module
        except Exception:
            return

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Returns what the other finders would, so that the module keeps its real loader."""
        if name not in _FRAMEWORKS:
            return None
        # Another tool's finder may also ask all the others, this one included.
        search = sys.modules["_thread"].get_ident(), name
        if search in self._searches:
            return None
        self._searches.add(search)
        try:
            for finder in sys.meta_path:
                spec = getattr(finder, "find_spec", lambda *_: None)(name, path, target)
                if spec is not None:
                    self._hook_after_import(name, spec.loader)
                    return spec
        finally:
            self._searches.discard(search)
        return None
