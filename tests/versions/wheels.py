"""The environments of `make test-versions`. docs/internals/versions.md lists them."""

from harness import PYTHONS, interpreter, run

CACHE = PYTHONS.parent / "versions"

# By name: the interpreter, and what is installed for it.
ENVIRONMENTS = {
    "torch-1.13": ("3.9", "torch==1.13.1", "numpy<2"),
    "torch-2.1": ("3.9", "torch==2.1.0", "numpy<2", "setuptools<80"),
    "torch-2.6": ("3.12", "torch==2.6.0", "numpy"),  # the last with the old string ABI
    "torch-2.7": ("3.13", "torch==2.7.0", "numpy", "ray[train]==2.61.0"),
    "torch-2.16": ("3.15", "torch==2.16.0", "numpy"),
    "torch-2.16t": ("3.14t", "torch==2.16.0", "numpy"),
    "tensorflow-2.11": ("3.9", "tensorflow-cpu==2.11.1", "numpy<2"),
    "tensorflow-2.13": ("3.9", "tensorflow-cpu==2.13.0"),
    "tensorflow-2.16": ("3.12", "tensorflow-cpu==2.16.1", "keras==3.0.5"),  # the first Keras 3
    "tensorflow-2.22": ("3.14", "tensorflow-cpu==2.22.1", "numpy==2.4.6"),
    "jax-0.4.30": ("3.9", "jax==0.4.30", "jaxlib==0.4.30"),
    "jax-0.5.3": ("3.10", "jax==0.5.3", "jaxlib==0.5.3"),  # the last with no libjax_common.so
    "jax-0.6.0": ("3.11", "jax==0.6.0", "jaxlib==0.6.0"),
    "jax-0.12": ("3.15", "jax==0.12.2", "jaxlib==0.12.2"),
    "jax-0.12t": ("3.14t", "jax==0.12.2", "jaxlib==0.12.2"),
}


def python_with(name):
    """Returns the environment's Python, installing the environment first if needed."""
    version, *packages = ENVIRONMENTS[name]
    directory, uv = CACHE / name, CACHE / "uv/bin/uv"
    stamp, wanted = directory / "installed.txt", " ".join(ENVIRONMENTS[name])
    if not stamp.exists() or stamp.read_text() != wanted:
        run(uv, "venv", "--clear", "--python", interpreter(version), directory)
        install = uv, "pip", "install", "--only-binary=:all:", "--python", directory
        run(*install, *packages, timeout=None)
        stamp.write_text(wanted)
    return directory / "bin/python"
