"""The servers that Stagedoor is compared with. They run on loopback, with a throwaway home."""
