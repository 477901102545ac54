/// Sources for the usual ways of holding a table. They borrow their arrays.
export module quantbin.adapters;

export import :dense;
export import :csr;
export import :device;
export import :shared_batch;
export import :columns;
export import :csc;
export import :arrow_data;
export import :arrow_column;
export import :record_fields;
export import :record_block;
export import :record_schema;
export import :records;
