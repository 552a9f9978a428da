/* With -DLIBRARY, a library; otherwise a program that needs it. */
int answer(void);

#ifdef LIBRARY
int answer(void)
{
    return 42;
}
#else
int main(void)
{
    return answer() != 42;
}
#endif
