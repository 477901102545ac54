/// The whole host library. `quantbin.cuda`, `quantbin.arrow` and `quantbin.mpi` are imported on their own.
export module quantbin;

export import quantbin.core;
export import quantbin.policies;
export import quantbin.sketch;
export import quantbin.cuts;
export import quantbin.bytes;
export import quantbin.workers;
export import quantbin.exact;
export import quantbin.pages;
export import quantbin.pipeline;
export import quantbin.adapters;
