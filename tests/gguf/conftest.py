from importlib.util import find_spec

# These modules import the binding, so they cannot even be collected without it.
collect_ignore_glob = [] if find_spec("llama_cpp") else ["test_*.py"]
