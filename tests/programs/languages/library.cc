// What C++'s run-time library asks of a system: unwinding, threads, streams, locales, files and static objects.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <iomanip>
#include <iostream>
#include <locale>
#include <random>
#include <sstream>

namespace fs = std::filesystem;

static int rank;

struct Farewell {
    const char *what;
    ~Farewell() { std::cout << rank << " left " << what << '\n'; }
};

static Farewell program{"the program"};

static int fail_deep(int depth) {
    if (depth == 0) return std::stoi("none");
    std::string on_the_stack(100, 'x');
    return fail_deep(depth - 1) + on_the_stack[depth];
}

static void exceptions() {
    try {
        Farewell scope{"a scope"};
        std::async(std::launch::async, fail_deep, 50).get();
    } catch (const std::invalid_argument &error) {
        std::cout << rank << " caught " << error.what() << '\n';
    }
    try {
        std::cout << fs::file_size("absent");
    } catch (const fs::filesystem_error &error) {
        std::cout << rank << " caught " << error.code().message() << '\n';
    }
}

// The test has compiled a German locale, in Latin-1, into the directory "locales".
static void streams_and_locales() {
    setenv("LOCPATH", fs::absolute("locales").c_str(), 1);
    std::locale german("de_DE"), unicode("C.UTF-8");
    fs::path directory = fs::path("out") / std::to_string(rank);
    fs::create_directories(directory);
    {
        std::wofstream out(directory / "latin1");
        out.imbue(german);
        std::tm day{};
        day.tm_mon = 2;
        out << std::fixed << std::setprecision(2) << 1234567.891 + rank << L' ' << std::put_time(&day, L"%B") << L'\n';
    }
    fs::copy(directory / "latin1", directory / "copy");
    std::wifstream in(directory / "copy");
    in.imbue(german);
    double number, sum;
    std::wstring month;
    in >> number >> month;
    MPI_Allreduce(&number, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    std::cout << rank << " read " << std::setprecision(12) << sum << ", a month whose second letter is "
              << int(std::toupper(month.at(1), unicode)) << ", and "
              << std::distance(fs::directory_iterator(directory), {}) << " files\n";
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::ios::sync_with_stdio(false);
    exceptions();
    streams_and_locales();
    std::random_device entropy;
    if (entropy() == entropy() && entropy() == entropy()) return 1;
    for (std::string line; std::getline(std::cin, line);) std::cout << rank << " was given " << line << '\n';
    return MPI_Finalize();
}
