import sys
from pathlib import Path

import pytest

from tests.cases.cells import rows
from tests.support.distributions import install
from tests.support.notebook import Notebook


@pytest.mark.isolated
@pytest.mark.parametrize(
    ("files", "statuses"), [([], ["approximate"]), (["libbitsandbytes_npu.so"], [])], ids=["cuda", "npu"]
)
def test_importing_bitsandbytes_is_approximate_unless_it_was_built_for_the_npu(files, statuses):
    install(
        Path("site-packages"),
        "bitsandbytes",
        "0.48.0",
        {f"bitsandbytes/{name}": "" for name in ("__init__.py", *files)},
    )
    sys.path.append(str(Path("site-packages").absolute()))
    Notebook("%load_ext npu_notebook\n%npu_transfer on --backend cpu", "import bitsandbytes")
    assert [row[0] for row in rows("import bitsandbytes")] == statuses
