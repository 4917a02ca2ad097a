"""The routes for built-in models and for data extracted from stored files."""

from fastapi import APIRouter, Request, Response

from lab.apps.server.transfers import FILE_RESPONSE_SPEC, make_actor_attachment
from lab.formats.model import hash_model
from lab.formats.model_files import find_shipped_models
from lab.library.capabilities import add_capabilities
from lab.library.errors import NotFoundError
from lab.library.item_formats import ITEM_FORMATS
from lab.library.items import ItemMetadata, convert_level_text
from lab.library.runs import ActorChoice, ActorFormat, extract_actor, serialise_run_record
from lab.library.store import Library


def describe_model(file_bytes: bytes, name: str) -> ItemMetadata:
    """Return the metadata and capabilities of the model file `file_bytes`."""
    return add_capabilities(ITEM_FORMATS["models"].validate(file_bytes, name).metadata)


def get_shipped_metadata() -> dict[str, ItemMetadata]:
    """Return the metadata and capabilities of each built-in model, by name."""
    return {
        name: describe_model(file.read_bytes(), name)
        for name, file in find_shipped_models().items()
    }


def create_actor_router(library: Library) -> APIRouter:
    router = APIRouter()

    @router.get("/models/{id}", tags=["models"], **FILE_RESPONSE_SPEC)
    def download_model(id: str, format: ActorFormat = "safetensors") -> Response:
        """Download a stored model as it was added, or converted to ONNX."""
        return make_actor_attachment(*library.read_file("models", id), format)

    @router.get("/runs/{id}/actors/{which}", tags=["runs"], **FILE_RESPONSE_SPEC)
    def download_actor(
        id: str, which: ActorChoice, format: ActorFormat = "safetensors"
    ) -> Response:
        """Download a run's last or best actor. A run has no best actor before validation."""
        name, checkpoint = library.read_file("runs", id)
        return make_actor_attachment(f"{name} ({which})", extract_actor(checkpoint, which), format)

    @router.get("/runs/{id}/record", tags=["runs"], response_model=dict[str, object])
    def read_run_record(id: str) -> Response:
        """Return the run's settings, metrics, periodic evaluations, events and reports."""
        _, checkpoint = library.read_file("runs", id)
        return Response(serialise_run_record(checkpoint), media_type="application/json")

    @router.get("/levels/{id}/text", tags=["levels"])
    def read_level_text(id: str) -> str:
        """Return the level's text in the native format, whichever format it was added in."""
        _, file_bytes = library.read_file("levels", id)
        return convert_level_text(library.get_item("levels", id), file_bytes)

    @router.get("/shipped", tags=["models"])
    def list_shipped_models() -> list[str]:
        """List the names of the built-in models."""
        return list(find_shipped_models())

    @router.get("/shipped-facts", tags=["models"], response_model=dict[str, dict[str, object]])
    def describe_shipped_models() -> dict[str, ItemMetadata]:
        """Return the metadata of each built-in model, by name."""
        return get_shipped_metadata()

    @router.get("/shipped/{name}", tags=["models"], **FILE_RESPONSE_SPEC)
    def download_shipped_model(
        request: Request, name: str, format: ActorFormat = "safetensors"
    ) -> Response:
        """Download a built-in model. The response is 304 if `If-None-Match` has its ETag."""
        file = find_shipped_models().get(name)
        if not file:
            raise NotFoundError("There is no shipped model with that name.")
        file_bytes = file.read_bytes()
        # The initial view loads the champion, so a second visit should not fetch it again.
        cache_headers = {"ETag": f'"{hash_model(file_bytes)}"', "Cache-Control": "no-cache"}
        is_cached = request.headers.get("If-None-Match") == cache_headers["ETag"]
        response = (
            Response(status_code=304)
            if is_cached
            else make_actor_attachment(name, file_bytes, format)
        )
        response.headers.update(cache_headers)
        return response

    return router
