"""pjdfstest on a volume."""

from conformance import pjdfstest
from conformance.suite import Mount

SUITE = pjdfstest.suite_on(Mount.VOLUME)
