/// Sources for the usual ways of holding a table. They borrow their arrays.
export module quantbin.adapters;

export import :dense;
export import :csr;
export import :device;
