// A clang-tidy plugin that keeps every check to the declarations that a file spells out or includes from this project.
// Otherwise each run reads and walks all that its imported modules hold, which takes three times as long.

#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>

namespace {

using clang::ast_matchers::MatchFinder;

struct OwnCode : clang::tidy::ClangTidyCheck {
  using ClangTidyCheck::ClangTidyCheck;

  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  // The unit is matched before its declarations are walked.
  void check(const MatchFinder::MatchResult& match) override {
    std::vector<clang::Decl*> own;
    for (clang::Decl* declaration : match.Context->getTranslationUnitDecl()->noload_decls()) {
      if (!declaration->isFromASTFile() && !match.SourceManager->isInSystemHeader(declaration->getLocation())) {
        own.push_back(declaration);
      }
    }
    match.Context->setTraversalScope(own);
  }
};

struct Plugin : clang::tidy::ClangTidyModule {
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<OwnCode>("quantbin-own-code");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Plugin> registered("quantbin", "Narrows what checks walk");

}  // namespace
