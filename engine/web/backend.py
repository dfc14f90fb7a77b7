"""The site's hold on the search cluster. The site runs without one, and takes it up again when it is back."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from engine.config import Config
from engine.errors import PardosaError
from engine.index.cluster import Cluster, ClusterDownError, ClusterError, connect
from engine.meaning.keeper import Keeper
from engine.search.operator_files import OperatorFiles
from engine.search.service import SearchService

_PATIENCE = 15.0  # A visitor will not wait as long as a bulk write may.
_VECTORS_PATIENCE = 0.25
_RETRY_SECONDS = 3.0


def is_denial(error: Exception) -> bool:
    """The cluster is up, and refuses the account or one of its requests."""
    return isinstance(error, ClusterError) and error.status in (401, 403)


def described(error: PardosaError) -> str:
    """For the operator."""
    if is_denial(error):
        return f"Pardosa's account was refused: {error}. Searching needs the privileges read and view_index_metadata"
    return f"Search is unavailable: {error}"


class _Connection(NamedTuple):
    cluster: Cluster
    public: SearchService
    private: SearchService


class Backend:
    def __init__(self, config: Config, say: Callable[[str], None]) -> None:
        self._config = replace(config, elasticsearch_timeout=min(config.elasticsearch_timeout, _PATIENCE))
        self._say = say
        self._connection: _Connection | None = None
        self._reviving = threading.Lock()
        self._fault = ""
        self.files = OperatorFiles(config, say)
        self.files.faults()  # The log has them from the start.
        try:
            cluster = connect(self._config, say)
        except PardosaError as error:
            if not config.uses_local_node:
                raise  # Nothing was sent yet, so a setting is at fault.
            self.report(error)
        else:
            self._adopt(cluster)

    @property
    def cluster(self) -> Cluster:
        return self._connected().cluster

    def service(self, *, show_private: bool) -> SearchService:
        connection = self._connected()
        return connection.private if show_private else connection.public

    def report(self, error: PardosaError) -> None:
        """Tells the operator once, and starts the local node again if that is what has failed."""
        self._tell(error)
        if self._config.uses_local_node and not is_denial(error) and self._reviving.acquire(blocking=False):
            threading.Thread(target=self._revive, daemon=True).start()

    def _revive(self) -> None:
        try:
            cluster = connect(self._config, self._say)
            if not self._connection:
                self._adopt(cluster)
        except PardosaError as error:
            self._tell(error)
            time.sleep(_RETRY_SECONDS)
        finally:
            self._reviving.release()

    def _tell(self, error: PardosaError) -> None:
        if str(error) != self._fault:
            self._say(described(error))
        self._fault = str(error)

    def _adopt(self, cluster: Cluster) -> None:
        keeper = Keeper(cluster, self._config, self._say, _VECTORS_PATIENCE)
        keeper.update_if_due()
        public, private = (
            SearchService(cluster, self._config, show_private=shown, keeper=keeper, files=self.files)
            for shown in (False, True)
        )
        self._connection = _Connection(cluster, public, private)

    def _connected(self) -> _Connection:
        if not self._connection:
            raise ClusterDownError(self._fault)
        return self._connection
