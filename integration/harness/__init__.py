"""Real servers, the real binary and a raw protocol client, for black-box tests."""
