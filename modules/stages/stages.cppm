/// Stages that compose with `|`, and short compile errors for pipelines that cannot work.
export module quantbin.stages;

export import :misfit;
export import :calls;
export import :pipe;
export import :compress;
export import :all_reduce;
