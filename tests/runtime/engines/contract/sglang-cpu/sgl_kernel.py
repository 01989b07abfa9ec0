"""Test-only stand-in for SGLang's compiled kernels: every name imports, and calling one raises."""

import importlib.machinery
import sys

__path__ = []


def _missing(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def kernel(*args, **kwargs):
        raise NotImplementedError(f"sgl_kernel.{name} is not available")

    return kernel


__getattr__ = _missing


class _Submodules:
    def find_spec(self, name, path=None, target=None):
        # SGLang has its own fallback for scalar_type.
        if name.startswith("sgl_kernel.") and name != "sgl_kernel.scalar_type":
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__getattr__ = _missing


sys.meta_path.append(_Submodules())
