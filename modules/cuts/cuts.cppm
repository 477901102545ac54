/// Cuts: the finished description of every feature's bins.
export module quantbin.cuts;

export import :cuts;
export import :resident;
export import :make;
