import quantbin.tool;

int main(int argc, char** argv) { return quantbin::tool::run(argc, argv); }
