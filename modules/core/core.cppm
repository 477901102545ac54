/// What every other module shares: views, concepts, errors, options and the walk over a source.
export module quantbin.core;

export import :api;
export import :bare_importers;
export import :control;
export import :nanoseconds;
export import :options;
export import :traverse;
