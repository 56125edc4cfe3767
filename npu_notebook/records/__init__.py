"""The one channel from children to their ancestors, and the records that go through it."""
