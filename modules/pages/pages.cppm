/// Pages of bins.
export module quantbin.pages;

export import :format;
export import :ellpack;
export import :builder;
