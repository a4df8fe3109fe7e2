"""Pretrained ONNX networks: getting their files, and making them ready to run."""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from gmia_dist.errors import GmiaError, InputError, import_extra
from gmia_dist.frontends.extraction import Network

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

logger = logging.getLogger("gmia_dist")

MAX_BYTES = 2**31  # of an ONNX file, by its format
GPUS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")
FATAL = 4  # the runtime's log level at which it leaves errors to the exceptions that it raises


def fetch(network: Network, setting: str) -> bytes:
    """The file that the user named, or else the hub's, which is downloaded once."""
    path = Path(network.path).expanduser() if network.path else _download(network, setting)
    try:
        if path.stat().st_size >= MAX_BYTES:
            raise InputError(f"{path}: not an ONNX network: it is over the format's limit of 2 GiB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the network: {error.strerror}") from error
    if not network.path and hashlib.sha256(content).hexdigest() != network.sha256:
        raise GmiaError(
            f"{path.resolve()}: this is not the published {network.name}, whose SHA-256 is "
            f"{network.sha256}. Delete the file, and run again to download it anew."
        )
    return content


def _download(network: Network, setting: str) -> Path:
    hub = import_extra("huggingface_hub", "neural")
    where = {
        "repo_id": network.repository,
        "filename": network.name,
        "revision": network.revision,
    }
    if isinstance(cached := hub.try_to_load_from_cache(**where), str):
        return Path(cached)
    logger.info("Downloading %s from %s, once", network.name, network.repository)
    try:
        return Path(hub.hf_hub_download(**where))
    except Exception as error:  # its HTTP library's errors have no base in common with its own
        cause = str(error.__cause__ or error).strip().partition("\n")[0].removesuffix(": None.")
        raise GmiaError(
            f"cannot download the network {network.name}: {cause}\n"
            f"Get it from {hub.hf_hub_url(**where)}, and give --set {setting}=FILE."
        ) from error


def open_session(content: bytes, name: str) -> "InferenceSession":
    """Load a network, on a GPU if the runtime has one. `name` stands for it in errors.

    Threads may share the session. Each call of its `run` uses the caller's thread alone.
    """
    runtime = import_extra("onnxruntime", "neural")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = FATAL
    gpus = [gpu for gpu in GPUS if gpu in runtime.get_available_providers()]
    # CUDA would round products to TF32, and a result must not depend on which worker made it.
    providers = [(gpu, {"use_tf32": "0"} if gpu == GPUS[0] else {}) for gpu in gpus]
    try:
        return runtime.InferenceSession(content, options, [*providers, "CPUExecutionProvider"])
    except MemoryError:
        raise
    except Exception as error:  # the runtime's errors have no base of their own
        cause = str(error).rpartition(" : ")[2].strip()
        raise InputError(f"{name}: not an ONNX network that can be run: {cause}") from error
