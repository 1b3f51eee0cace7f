package rawio

// SmallWrite is how many bytes fit in a socket that HasRoom. Linux calls a socket
// writable when a third of its buffer is free, and starts it at 16 KiB or more.
const SmallWrite = 4 << 10
