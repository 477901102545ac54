/// Sources for the usual ways of holding a table. They borrow their arrays.
export module quantbin.adapters;

export import :shared_batch;
export import :arrays;
export import :record_fields;
export import :record_schema;
export import :records;
