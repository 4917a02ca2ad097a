"""Exports the page as a static site, which stores each user's library in their browser."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from lab.apps.server.actors import describe_model, get_shipped_metadata
from lab.apps.server.app import CONTENT_SECURITY_POLICY
from lab.apps.server.assets import SITE_ROOT, Site
from lab.apps.server.embed import LIBRARY_REF_PATTERN, allow_framing
from lab.apps.server.manual import MANUAL_ASSET, read_manual_files
from lab.apps.worker.replays import build_default_replay, can_run_in_browser
from lab.errors import LabError
from lab.formats.files import require_overwritable, write_file, write_new_file
from lab.formats.model_files import find_shipped_models, read_model_bytes
from lab.formats.model_types import read_model
from lab.library.capabilities import add_capabilities
from lab.library.items import ItemMetadata

# The page decompresses these itself, since a static host may not compress them.
_COMPRESSED_SUFFIXES = (".wasm", ".whl", ".zip")
_MAX_NAME_BYTES = 200


def export_site(
    directory: Path, root: Path = SITE_ROOT, models: Mapping[str, bytes] | None = None
) -> int:
    """Write the site, and return its size in bytes.

    Args:
        directory: The output directory. The files of an earlier export in it are replaced.
        root: The directory that contains the built page.
        models: The user's model files by name, from `read_named_models`.

    Raises:
        LabError: A file that the lab did not write would be changed. Nothing is written.
    """
    files = _collect_site_files(Site(root), models or {})
    changed_files = {}
    for name, file_bytes in files.items():
        path = directory / name
        if path.is_symlink() or not path.exists() or path.read_bytes() != file_bytes:
            _require_replaceable(path)
            changed_files[path] = file_bytes
    for path, file_bytes in changed_files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        # A built file's path contains its hash, so no later export needs to replace it.
        (write_new_file if path.is_relative_to(directory / "static") else write_file)(
            path, file_bytes
        )
    return sum(map(len, files.values()))


def read_named_models(paths: Iterable[str]) -> dict[str, bytes]:
    """Return the model files at `paths`, by the name that each has on the site.

    Raises LabError if a model cannot be loaded, or if different models would have the same name.
    Names are compared without case, because many file systems ignore it.
    """
    models = {}
    sources = {
        name: (f"the shipped model {name}", file.read_bytes())
        for name, file in find_shipped_models().items()
    }
    for path in paths:
        name, file_bytes = _derive_model_name(path), read_model_bytes(path)
        read_model(file_bytes, path)
        other_source, other_data = sources.setdefault(name.casefold(), (path, file_bytes))
        if other_data != file_bytes:
            raise LabError(
                f"{path} and {other_source} would both be named {name!r} on the site, so nothing "
                f"was written. Copy or rename {path}."
            )
        models[name] = file_bytes
    return models


def _derive_model_name(model_path: str) -> str:
    """Return the file's stem or the directory's name, adjusted so that every view can open it."""
    path = Path(os.path.normpath(Path(model_path).absolute()))  # A symbolic link keeps its name.
    name = unicodedata.normalize("NFC", path.name if path.is_dir() else path.stem)
    # A comma separates the Arena's models, and Windows forbids the other characters in a file name.
    name = re.sub(r'[,<>:"\\|?*\x00-\x1f\ud800-\udfff]', "-", name)
    name = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    # The page gives these references other meanings, and many hosts hide names that start so.
    is_reserved = re.fullmatch(rf"live|file-.*|[._].*|{LIBRARY_REF_PATTERN}|", name)
    return f"model-{name}" if is_reserved else name


def _require_replaceable(path: Path) -> None:
    error = LabError(
        f"{path} cannot be overwritten, so nothing was written. Choose a new directory."
    )
    if path.is_symlink():
        raise error
    try:
        require_overwritable(path)
    except LabError:
        raise error from None


def _describe_user_model(file_bytes: bytes, name: str) -> ItemMetadata:
    """Return the model's metadata as the page sees it, which is without the active plugins."""
    metadata: ItemMetadata = {**describe_model(file_bytes, name), "published": True}
    if can_run_in_browser(read_model(file_bytes)):
        return metadata
    return add_capabilities({**metadata, "needs_code": True})


def _collect_site_files(site: Site, user_models: Mapping[str, bytes]) -> dict[str, bytes]:
    files, assets = read_manual_files(site), {}
    shipped_models = {name: file.read_bytes() for name, file in find_shipped_models().items()}
    for name, file_bytes in (shipped_models | dict(user_models)).items():
        files[f"models/{name}.safetensors"] = file_bytes
        files[f"models/{name}.bin"] = build_default_replay(
            file_bytes, name, name not in user_models
        )
    for name, asset in site.read_assets().items():
        if name.endswith(".map") or name.startswith(("swagger", MANUAL_ASSET)):
            continue
        url = asset["url"]
        if url.endswith(_COMPRESSED_SUFFIXES):
            # Not ".gz", which some hosts mark as an encoding, so that browsers decompress it.
            assets[name] = asset | {"packed": f"{url}.bin"}
            files[f"{url}.bin"] = site.read_asset(f"{url}.gz")
        else:
            # Licence notices go in the root. Some hosts do not serve ".mjs" as JavaScript.
            exported_url = name if name.endswith(".txt") else url.replace(".mjs", ".js")
            assets[name] = asset | {"url": exported_url}
            files[exported_url] = site.read_asset(url)
    metadata = get_shipped_metadata() | {
        name: _describe_user_model(file_bytes, name) for name, file_bytes in user_models.items()
    }
    policy = allow_framing(CONTENT_SECURITY_POLICY)  # A meta tag cannot set frame-ancestors.
    for page in ("index.html", "embed.html"):
        files[page] = site.render(page, assets=assets, policy=policy, shipped=metadata).encode()
    return files
