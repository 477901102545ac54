/// Several workers, one answer: communicators, and the reductions made over them.
export module quantbin.workers;

export import :communicator;
export import :threads;
export import :collective;
export import :reduce;
export import :columns;
