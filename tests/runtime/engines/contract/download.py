"""Fetch the models that the suite runs, while there is still a network."""

from huggingface_hub import snapshot_download

from tests.support import folders
from turnrail.model.folder import DESCRIBING_FILES

if __name__ == "__main__":
    snapshot_download(folders.SMOL_135M, allow_patterns=[*DESCRIBING_FILES, "model.safetensors"])
    folders.k3_on_smol()
    folders.smol_vlm()
