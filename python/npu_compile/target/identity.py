"""An NPU's id: the hash of its description, which ties `npu.json`, the RTL and firmware together.

The compiler checks `npu.json` against its id, and firmware checks the id against the hardware's.
"""

import hashlib
import json
from typing import Any

# These describe the system around the NPU, so they may change after the hardware is made.
PLATFORM_KEYS = ("latency", "mib", "fences")


def npu_id(description: dict[str, Any]) -> int:
    """Takes the JSON as it is written, so that a later compiler's new keys change no old id."""
    memory = {key: v for key, v in description["memory"].items() if key not in PLATFORM_KEYS}
    hashed = description | {"id": 0, "memory": memory}
    if hashed.get("generation") == 1:  # The same chip has the same id, with the key or without.
        del hashed["generation"]
    text = json.dumps(hashed, sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])
