/// The stages, put together.
export module quantbin.pipeline;

export import :passes;
export import :survey;
export import :quantize;
export import :distributed;
