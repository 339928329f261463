"""pjdfstest on a host folder."""

from conformance import pjdfstest
from conformance.suite import Mount

SUITE = pjdfstest.suite_on(Mount.FOLDER)
