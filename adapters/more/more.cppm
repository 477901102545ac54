/// Sources for columns, CSC, Arrow's C interfaces and users' records.
export module quantbin.more;

export import :shared_batch;
export import :columns;
export import :csc;
export import :arrow_data;
export import :record_fields;
export import :record_block;
export import :record_schema;
export import :records;
