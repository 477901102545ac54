/// What is known of a table besides its cells: labels, weights, groups, and the features' names and kinds.
export module quantbin.metadata;

export import :metadata;
export import :builder;
