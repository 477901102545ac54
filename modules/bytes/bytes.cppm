/// Cuts and sketches as bytes. docs/format.md gives the layout.
export module quantbin.bytes;

export import :stream;
export import :stored;
